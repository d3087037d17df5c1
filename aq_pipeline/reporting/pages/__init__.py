"""The bulletin and the evaluation report, as self-contained pages in Chinese and English."""
