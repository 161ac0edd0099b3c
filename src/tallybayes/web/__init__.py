"""The local page: a form and an answer for each verb, served on the loopback interface."""
