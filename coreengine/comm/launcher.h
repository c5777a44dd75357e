/* What mpirun, mpiexec or srun says of the job that this process is part of. */
#pragma once

int cr_launched_ranks(void); /* 1 without a launcher */
