"""The two calls on users' own photos: `rank` and `locate`."""
