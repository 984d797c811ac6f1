"""scikit-learn's protocol and the parameters. No mathematics lives here."""
