from regrade.domain import Case


def match_of(pack, response):
    """The keyword match of a response whose request is unknown."""
    return pack.label(Case.single("", response))
