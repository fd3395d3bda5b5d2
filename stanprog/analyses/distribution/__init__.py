"""The distribution of progression rates in a population (Anderson 2015), freed of noise."""
