"""List the allocations and copies that a pipeline leaves, each with its cause."""

import argparse
from pathlib import Path

from . import CommandError, add_file, read_input


def configure(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument(
        "-p", "--pipeline", default="bufferize", help="as for xdsl-opt (%(default)s)"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON, for tools")
    form.add_argument(
        "--html",
        nargs="?",
        const="-",
        metavar="PAGE",
        help="write one self-contained page to this file, or print it",
    )


def main(args: argparse.Namespace) -> int:
    from xdsl_bufferize.explain import explain

    data, name = read_input(args.file)
    page = None if args.html in (None, "-") else Path(args.html)
    if page and args.file != "-" and page.exists() and page.samefile(args.file):
        raise CommandError(f"{page}: error: the page would overwrite the input")
    found = explain(data, args.pipeline, name=name)
    if page:
        try:
            page.write_text(found.html(), encoding="utf-8")
        except OSError as error:
            raise CommandError(f"{page}: error: {error.strerror}") from None
    else:
        print(
            found.html() if args.html else found.json() if args.json else found.text()
        )
    return 0
