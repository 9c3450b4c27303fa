"""The paper's model and the baselines that it compares with."""
