/* Compiled code on disk, by the digest of all that went into it. The cache only ever saves time: when it
 * cannot be read, written or trusted, the code is built again. */
#pragma once

#include "coreengine/base/digest.h"
#include "coreengine/base/error.h"
#include "coreengine/base/files.h"

typedef cr_status (*cr_cache_builder)(const void *context, cr_blob *out, cr_error *err);

/* Gives the entry for `key`, from `build` if need be. Threads and processes that want the same entry wait for
 * the first to build it. The caller frees out->bytes. */
cr_status cr_cache_fetch(const cr_digest *key, cr_cache_builder build, const void *context, cr_blob *out,
                         bool *built, cr_error *err);

/* Reading also finds an entry in a folder that cannot be written. The caller frees out->bytes. */
bool cr_cache_read(const cr_digest *key, cr_blob *out);
void cr_cache_write(const cr_digest *key, const cr_blob *code);

/* Keeps code under a second key too, unless that has an entry and the code is not new. */
void cr_cache_share(const cr_digest *key, const cr_blob *code, bool is_new);

/* Locks a folder in which to build the entry, which may hold what an earlier holder has left. Returns the
 * descriptor that holds the lock, or -1 if another process has it or there is no cache. */
int cr_cache_claim_workshop(const cr_digest *key, cr_path *folder);

/* The first of $CORERUN_CACHE, $XDG_CACHE_HOME/corerun, ~/.cache/corerun, $TMPDIR and /tmp in which this user
 * can have a private folder. */
bool cr_cache_folder(cr_path *out);
