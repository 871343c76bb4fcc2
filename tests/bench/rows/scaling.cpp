// The cost of an operation with ten times the blocks, names or clients.
#include "peers/private_heap.hpp"
#include "rows/names.hpp"
#include "rows/rows.hpp"

Rows scaling_rows()
{
    return {
        // mimalloc shows how much of the growth is the processor's caches.
        {.name = "scale-blocks",
         .title = "Churn among 100,000 blocks",
         .contenders =
             each_scaled<Sbh, Mimalloc>(100'000, []<class H>(size_t n) { return churn<H>(n); }),
         .targets = {scales()},
         .rounds = 3,
         .warm_mib = 1024},
        {.name = "scale-names",
         .title = "A name's life among 10,000 names",
         .contenders = each_scaled<Sbh>(10'000, []<class H>(size_t n) { return name_cycle<H>(n); }),
         .targets = {scales()},
         .rounds = 3},
        {.name = "scale-clients",
         .title = "Churn in 10 clients, 1,000 slots each",
         .contenders =
             each_scaled<Sbh>(10, []<class H>(size_t n) { return churn_together<H>(n, 1000); }),
         .targets = {scales()},
         .rounds = 3},
    };
}
