"""The GitHub Action: previews each environment, and puts the result where reviewers see it."""
