from tdlab.cli import main

raise SystemExit(main())
