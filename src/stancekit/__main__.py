"""`python -m stancekit`."""

from stancekit.cli.main import main

raise SystemExit(main())
