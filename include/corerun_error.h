/* How every corerun call reports failure: a status, and a message written where the cause is known. */
#ifndef CORERUN_ERROR_H
#define CORERUN_ERROR_H

typedef enum {
    CR_OK,              /* the values never change, but later versions may add more */
    CR_ERR_INPUT,       /* the model, a file or an option is wrong */
    CR_ERR_IO,          /* the operating system refused a read or a write */
    CR_ERR_MEMORY,      /* too little host or device memory */
    CR_ERR_COMPILE,     /* no compiler, or it rejected the generated code */
    CR_ERR_DEVICE,      /* no GPU, or the driver failed */
    CR_ERR_UNSUPPORTED, /* a valid model that corerun cannot run */
    CR_ERR_SIMULATION,  /* the model failed while running, such as a voltage that became NaN */
    CR_ERR_EXCHANGE     /* MPI failed, or another rank did and has the message */
} cr_status;

typedef struct {
    cr_status status;
    char message[2048];
} cr_error;

#endif
