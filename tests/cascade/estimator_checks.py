def resampling_differs(_):
    reason = "a bootstrap of weighted rows is not one of repeated rows; scikit-learn's forest fails it too"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
