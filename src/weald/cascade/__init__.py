"""Deep forests: levels of forests, each of which sees the features and what the level before made of them."""
