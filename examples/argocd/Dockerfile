# Argo CD runs a cluster's plugin inside its own containers, so the image must hold it.
# The build context is a folder with a Linux build of kubetoken. See docs/argocd.md.
ARG ARGOCD_IMAGE
FROM ${ARGOCD_IMAGE}
COPY --chmod=0755 kubetoken /usr/local/bin/kubetoken
