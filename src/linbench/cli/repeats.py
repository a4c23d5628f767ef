"""What an option means when it is given more than once, for every command."""

from typing import Any

from typer.core import TyperCommand, TyperOption

from linbench import InputError


class Command(TyperCommand):
    """A list adds up, and any other option must not contradict itself.

    An option takes a list if its type is one, or if its metavar holds a comma, as "A,B" does.
    """

    def make_parser(self, ctx: Any) -> Any:
        single = [p for p in self.params if isinstance(p, TyperOption) and not p.multiple]
        # Left alone, the parser would keep only the last value.
        for option in single:
            option.multiple = True
        parser = super().make_parser(ctx)
        for option in single:
            option.multiple = False
        parse_args = parser.parse_args

        def merging(args: list[str]) -> Any:
            values, rest, order = parse_args(args)
            for option in single:
                if option.name in values:
                    values[option.name] = _merged(option, list(dict.fromkeys(values[option.name])))
            return values, rest, order

        parser.parse_args = merging  # type: ignore[method-assign]
        return parser


def _merged(option: TyperOption, values: list[Any]) -> Any:
    if len(values) == 1:
        return values[0]
    if option.secondary_opts:
        raise InputError(f"{option.opts[0]} and {option.secondary_opts[0]} are both given")
    if "," in (option.metavar or ""):
        return ",".join(values)
    raise InputError(
        f"{option.opts[0]} takes one value, but is given {values[0]!r} and {values[1]!r}"
    )
