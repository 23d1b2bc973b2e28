"""What the forms that create and change objects are made of."""
