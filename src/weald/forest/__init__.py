"""scikit-learn's trees, forests and bagging, on the engine."""
