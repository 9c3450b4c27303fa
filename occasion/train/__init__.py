"""Training. `recipes.py` has one function for each recipe, which calls the stages in order."""
