/* A diagnosis, as lists of tuples. */
#include "native.h"

#include <lyre/doctor.h>

static PyObject *list_components(const lyre_diagnosis *diagnosis)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && lyre_diagnosis_component(diagnosis, i); i++) {
        const lyre_component *c = lyre_diagnosis_component(diagnosis, i);
        append(&list, Py_BuildValue("O&O&O&O&NO&", text, c->name, text, c->version, text, c->path,
                                    text, c->origin, PyBool_FromLong(c->used), text, c->reason));
    }
    return list;
}

static PyObject *list_gpus(const lyre_diagnosis *diagnosis)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && lyre_diagnosis_gpu(diagnosis, i); i++) {
        const lyre_gpu *g = lyre_diagnosis_gpu(diagnosis, i);
        append(&list, Py_BuildValue("O&O&inn", text, g->name, text, g->pci_id, g->capability,
                                    (Py_ssize_t)g->memory_bytes, (Py_ssize_t)g->free_bytes));
    }
    return list;
}

static PyObject *list_findings(const lyre_diagnosis *diagnosis)
{
    static const char *const severities[] = {[LYRE_SEVERITY_NOTE] = "note",
                                             [LYRE_SEVERITY_WARNING] = "warning",
                                             [LYRE_SEVERITY_PROBLEM] = "problem"};
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && lyre_diagnosis_finding(diagnosis, i); i++) {
        const lyre_finding *f = lyre_diagnosis_finding(diagnosis, i);
        append(&list, Py_BuildValue("sssO&O&", f->id, severities[f->severity], f->backend, text,
                                    f->cause, text, f->fix));
    }
    return list;
}

static PyObject *list_verdicts(const lyre_diagnosis *diagnosis)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && lyre_diagnosis_verdict(diagnosis, i); i++) {
        const lyre_verdict *v = lyre_diagnosis_verdict(diagnosis, i);
        append(&list,
               Py_BuildValue("sNO&", v->backend, PyBool_FromLong(v->works), text, v->summary));
    }
    return list;
}

METHOD(diagnose)
{
    lyre_diagnosis_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "id", &options.device, &options.time_limit))
        return NULL;
    lyre_diagnosis *diagnosis;
    lyre_error error;
    lyre_status status;
    WITHOUT_GIL(status = lyre_diagnose(&options, &diagnosis, &error));
    if (status)
        return raise_error(&error);
    PyObject *report = Py_BuildValue("NNNN", list_components(diagnosis), list_gpus(diagnosis),
                                     list_findings(diagnosis), list_verdicts(diagnosis));
    lyre_diagnosis_free(diagnosis);
    return report;
}
