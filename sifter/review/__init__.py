"""Look at results: the review page, plots, explanations and exports."""
