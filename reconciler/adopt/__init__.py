"""`adopt`: moving a Helm release's objects to a resource, and back."""
