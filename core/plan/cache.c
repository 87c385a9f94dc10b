/* The cache of plans. The list counts as one of a plan's users. */
#include "plan/cache.h"

void cache_init(plan_cache *cache, const network *network, int capacity)
{
    cache->network = network;
    cache->capacity = capacity;
    pthread_mutex_init(&cache->list_lock, NULL);
    pthread_mutex_init(&cache->compile_lock, NULL);
}

void cache_free(plan_cache *cache)
{
    while (cache->plans) {
        plan *first = cache->plans;
        cache->plans = first->next;
        plan_free(first, &cache->store);
    }
    store_free(&cache->store);
    pthread_mutex_destroy(&cache->list_lock);
    pthread_mutex_destroy(&cache->compile_lock);
}

bool plan_serves(const plan *plan, const network *network, const plan_request *request)
{
    const plan_request *own = &plan->request;
    if (own->target.device != request->target.device ||
        own->target.threads != request->target.threads ||
        own->target.precision != request->target.precision ||
        own->target.tune < request->target.tune || (plan->hurried && request->patient))
        return false;
    for (size_t i = 0; i < network->input_count; i++) {
        const lyre_tensor *a = &own->inputs[i];
        const lyre_tensor *b = &request->inputs[i];
        if (a->memory != b->memory || a->rank != b->rank ||
            !shape_equal(a->rank, a->shape, b->shape))
            return false;
    }
    for (size_t i = 0; i < network->output_count; i++)
        if (own->output_memory[i] != request->output_memory[i])
            return false;
    return true;
}

static plan *find(plan_cache *cache, const plan_request *request)
{
    pthread_mutex_lock(&cache->list_lock);
    plan **link = &cache->plans;
    while (*link && !plan_serves(*link, cache->network, request))
        link = &(*link)->next;
    plan *found = *link;
    if (found) {
        found->users++;
        *link = found->next;
        found->next = cache->plans;
        cache->plans = found;
    }
    pthread_mutex_unlock(&cache->list_lock);
    return found;
}

/* Returns the plan that had to make room, if any. */
static plan *insert(plan_cache *cache, plan *added)
{
    pthread_mutex_lock(&cache->list_lock);
    added->users = 2;
    added->next = cache->plans;
    cache->plans = added;
    plan **link = &cache->plans;
    for (int kept = 0; *link && kept < cache->capacity; kept++)
        link = &(*link)->next;
    plan *evicted = *link;
    *link = NULL;
    pthread_mutex_unlock(&cache->list_lock);
    return evicted;
}

lyre_status cache_acquire(plan_cache *cache, const plan_request *request, plan **found,
                          lyre_error *error)
{
    *found = find(cache, request);
    if (*found)
        return LYRE_OK;

    pthread_mutex_lock(&cache->compile_lock);
    *found = find(cache, request); /* another thread may have just compiled it */
    lyre_status status = LYRE_OK;
    plan *evicted = NULL;
    if (!*found) {
        status = plan_compile(cache->network, &cache->store, request, found, error);
        evicted = status ? NULL : insert(cache, *found);
    }
    pthread_mutex_unlock(&cache->compile_lock);
    cache_release(cache, evicted);
    return status;
}

void cache_release(plan_cache *cache, plan *plan)
{
    if (!plan || --plan->users)
        return;
    pthread_mutex_lock(&cache->compile_lock);
    plan_free(plan, &cache->store);
    pthread_mutex_unlock(&cache->compile_lock);
}
