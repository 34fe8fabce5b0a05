# From the repository's root: docker build -f deploy/Dockerfile -t extauthz .

FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH VERSION COMMIT
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/bin/extauthz \
      -ldflags "-s -w ${VERSION:+-X main.version=$VERSION} -X main.commit=$COMMIT" ./cmd/extauthz && \
    ln -s extauthz /out/bin/ratelimit && \
    mkdir -p /out/state/extauthz

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/ /bin/
COPY --from=build --chown=65532:65532 /out/state/ /var/lib/
COPY LICENSE /
COPY internal/admin/page/uplot/LICENSE /LICENSE.uplot
USER 65532:65532
ENV EXTAUTHZ_GRPC=0.0.0.0:8081
ENV EXTAUTHZ_HTTP=0.0.0.0:8080
ENV EXTAUTHZ_STATE=/var/lib/extauthz
VOLUME /var/lib/extauthz
EXPOSE 8080 8081 6222
# No ENTRYPOINT, so that a command of /bin/ratelimit works in Docker as it does in Kubernetes.
CMD ["/bin/extauthz", "serve", "--rules=/etc/extauthz/rules"]
