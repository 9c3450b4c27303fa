"""From photos to embeddings, and from those to results and explanations."""
