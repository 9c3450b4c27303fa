"""The stages that train the head: ranking, then judgement."""
