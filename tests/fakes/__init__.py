"""Local stand-ins for the outside services. They page, throttle and fail as those are said to."""
