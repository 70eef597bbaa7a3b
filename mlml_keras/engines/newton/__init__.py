"""One Newton solve a tag, with leave-one-out logits from the same factorisation."""
