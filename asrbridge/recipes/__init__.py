"""The step runner, the steps, and the recipes that chain them."""
