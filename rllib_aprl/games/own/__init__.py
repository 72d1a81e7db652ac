"""Games that are not ours, a user's or another library's, each as a `Game`."""
