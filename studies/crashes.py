"""kill -9 at random moments, and many workers on one study.

python -m studies.crashes [--kills 100] [--workers 8] [--postgres URL]

Exits with an error unless every killed job ends with the result of an uninterrupted one, and the workers share
one study without repeating a subset or passing the budget.
"""

import argparse

from threadpoolctl import threadpool_limits

from studies.harness import print_table
from tests.support.crashes import KINDS, kill_repeatedly, share_a_study, whole_job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--postgres", help="a server on which databases may be created")
    parser.add_argument("--only", choices=KINDS)
    args = parser.parse_args()
    kinds = [args.only] if args.only else KINDS[: 3 if args.postgres else 2]
    with threadpool_limits(1):
        whole_job("sqlite://")  # Loads what is imported on first use.
        if args.kills:
            header = ["Storage", "Kills", "Jobs, all equal", "Unbroken job, s", "Slowest rerun, s"]
            print_table(header, [kill_repeatedly(kind, args.postgres, args.kills) for kind in kinds])
        if args.workers:
            header = ["Storage", "Processes", "That ran trials", "Trials, all distinct"]
            print_table(header, [share_a_study(kind, args.postgres, args.workers) for kind in kinds])


if __name__ == "__main__":
    main()
