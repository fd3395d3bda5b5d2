"""A user's file to one checked table of visits, with a record of every row left out."""
