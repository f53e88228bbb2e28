"""List each appearance of a face in some footage: python appearances.py VIDEO..."""

import sys

from facereel import build_chain

for track in build_chain(sys.argv[1:], fps=10).tracks():
    known = "has a template" if track.template is not None else "too poor to recognise"
    print(f"{track.source} track {track.id}: {track.start:.1f} to {track.end:.1f} s, {known}")
