"""Estimators with scikit-learn's interface. Nothing else imports scikit-learn."""
