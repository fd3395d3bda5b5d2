"""What every command that reads a file of visits has in common, in a study and in a release."""

from stanprog.core.declaration import Declaration, Table

# Options that name input columns which are analysed.
COLUMNS = ("outcome", "quality", "subgroup", "subgroups")
# Options for a file's own layout, besides those of `FileOptions`.
LAYOUT = ("stop_after",)
# The cohort rules, as a methods text words them.
RULES = {
    "min_visits": "at least {} visits",
    "min_follow_up": "a {}-year follow-up or longer",
    "min_baseline": "a baseline of at least {}",
    "valid_range": "measurements between {}",
    "quality": "tests with {}",
    "stop_after": "visits no later than {}",
    "subgroup": "{}",
}
BASELINE = Table(size="count", within=("characteristic",), about="characteristic")
# The first release had no screen, and what it published must reproduce.
DECLARATION = Declaration(implied={1: {"screen": False}})
