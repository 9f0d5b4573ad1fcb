"""Labelled data sets, accuracy metrics and their plots."""
