"""Corrections of a numerical forecast: XGBoost-SMOTE and what it is compared with."""
