#!/bin/sh
# Makes TEMPORAL_NAMESPACE, with remit's search attributes. Safe to repeat.
set -eu
patiently() {
    for _ in $(seq 60); do "$@" && return; sleep 1; done
    return 1
}
namespace() {
    temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 ||
        temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 720h
}
patiently namespace
patiently temporal operator search-attribute create --namespace "$TEMPORAL_NAMESPACE" \
    --name RemitAgent --type Keyword --name RemitEnvelope --type Keyword \
    --name RemitFiredBy --type Keyword
