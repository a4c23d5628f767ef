"""Putting a measured table between its markers in the docs."""


def with_section(page, name, text):
    """`page` with `text` in place of all between `<!-- name -->` and the next `<!-- end -->`."""
    before, opening, rest = page.partition(f"<!-- {name} -->\n")
    stale, closing, after = rest.partition("<!-- end -->")
    if not closing or "<!-- " in stale:
        raise ValueError(f"the section {name} has no <!-- end --> of its own")
    return f"{before}{opening}{text}\n{closing}{after}"


def page_of(folder, name):
    """The one page that has a place for this section."""
    marker = f"<!-- {name} -->\n"
    found = [page for page in folder.glob("*.md") if marker in page.read_text(encoding="utf-8")]
    if len(found) != 1:
        raise ValueError(f"{len(found)} pages have {marker.strip()}, and one must")
    return found[0]


def write(page, name, text):
    page.write_text(with_section(page.read_text(encoding="utf-8"), name, text), encoding="utf-8")
