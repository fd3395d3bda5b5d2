"""The validation studies of Swaminathan and others: prediction, and detection of progression."""
