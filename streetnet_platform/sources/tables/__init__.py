"""The one reader of users' tables, and of the numbers and dates in them."""
