"""What is done with any fitted model: predict, power, backtest and detection."""
