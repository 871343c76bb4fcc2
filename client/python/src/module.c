/* sbh._core, the extension behind the sbh package. Start reading at lifetime.h. */
#include "arena.h"
#include "block.h"
#include "channel.h"
#include "storage.h"
#include "timeout.h"
#include "view.h"

#include <pthread.h>

static void count_fork(void)
{
    fork_generation++;
}

static bool add_members(PyObject *module)
{
    PyTypeObject *types[] = {&ArenaType, &ChannelType, &HoldType, &BlockType, &StorageType, NULL};
    for (PyTypeObject **type = types; *type; type++)
        if (PyModule_AddType(module, *type) < 0)
            return false;
    return PyType_Ready(&ViewType) == 0 &&
           PyModule_AddIntConstant(module, "WAIT_SLICE_MS", WAIT_SLICE_MS) == 0 &&
           PyModule_AddStringConstant(module, "VERSION", sbh_version()) == 0;
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "sbh._core", .m_size = -1};
    if (pthread_atfork(NULL, NULL, count_fork) != 0)
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module && !add_members(module))
        Py_CLEAR(module);
    return module;
}
