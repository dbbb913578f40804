"""liblinear-gpu under LIBLINEAR's module names."""
