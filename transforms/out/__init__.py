"""All the state that a conversion keeps in OUT. It lies in OUT/.imgshard, and readers need none of it.

| File                    | Is                                                         | Goes            | Kept by     |
|-------------------------|------------------------------------------------------------|-----------------|-------------|
| claim.json              | In a bucket, the run that holds OUT. A disk has a lock     | With the run    | lock        |
| runs/RUN/               | In a bucket, a run's permit to write, and its drafts       | With the run    | fence       |
| submission.json         | A Dataflow job that may have outlived its launcher         | With that job   | claim       |
| spool/                  | What the source held itself, and the indexes of archives   | With the run    | claim       |
| work/job.json           | The recipe of the unfinished job                           | At the commit   | resume      |
| work/JOB/               | Its parts, its shards and their indexes                    | At the commit   | write/      |
| work/JOB/PART.part.json | The proof that a part is finished, with its ledger         | With the part   | checkpoints |
| work/JOB/KEY.shard.json | The same for a shard, with those of its parts              | At the commit   | checkpoints |
| work/JOB/SHA.section    | Some lines of a long rejected.csv, and SHA.report all      | At the commit   | reports     |
| work/JOB/refused        | A sign that the job has ended with too many rejected rows  | At the commit   | refusals    |
| rejected.csv            | The rejected rows of a job that left the old dataset alone | At the next run | refusals    |
| journal.json            | All that a commit which has begun is to delete and move    | At its end      | journal     |
| done/swap.json          | The id of the last commit whose files were all in place    | Never           | journal     |
| done/job.json           | The dataset's recipe. Without it, no checkpoint counts     | With the data   | draft       |
| done/KEY.shard.json     | The checkpoints of its shards, for repairs and updates     | With the data   | staging     |
| done/files.json         | The files in OUT that are ours to replace                  | With the data   | draft       |
| done/dataset.json       | A copy for an updated dataset, whose ids no source gives   | With the data   | draft       |
"""

from ..format.names import DATASET_JSON, REJECTED_CSV, STATE_FOLDER

CLAIM = f"{STATE_FOLDER}/claim.json"
RUNS = f"{STATE_FOLDER}/runs"
SUBMISSION = f"{STATE_FOLDER}/submission.json"
SPOOL = f"{STATE_FOLDER}/spool"
WORK = f"{STATE_FOLDER}/work"
UNFINISHED_JOB = f"{WORK}/job.json"
REFUSED = "refused"
UNCOMMITTED_REJECTIONS = f"{STATE_FOLDER}/{REJECTED_CSV}"
JOURNAL = f"{STATE_FOLDER}/journal.json"
DONE = f"{STATE_FOLDER}/done"
CONFIRMED_SWAP = f"{DONE}/swap.json"
FINISHED_JOB = f"{DONE}/job.json"
OWNED_FILES = f"{DONE}/files.json"
DATASET_COPY = f"{DONE}/{DATASET_JSON}"
