import sys

from natac.cli.main import main

sys.exit(main())
