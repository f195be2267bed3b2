from agents.app.cli import main

raise SystemExit(main())
