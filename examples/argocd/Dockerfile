# Argo CD runs a cluster's plugin inside its own containers, so the image must hold it.
# Put a Linux build of kubetoken beside this file, and name the image that you run today:
#   docker build --build-arg ARGOCD_IMAGE=... .
ARG ARGOCD_IMAGE
FROM ${ARGOCD_IMAGE}
COPY --chmod=0755 kubetoken /usr/local/bin/kubetoken
