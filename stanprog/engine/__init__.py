"""The only code that knows CmdStan or joblib."""
