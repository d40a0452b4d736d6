ARG BASE
FROM $BASE
ARG COMMIT
COPY greet /usr/local/bin/
# Each of these must come through the build, the push and the pull; `greet` shows whether it did.
RUN set -e; \
    echo "$COMMIT" >/commit; chmod 600 /commit; \
    cp /usr/bin/cat /usr/local/bin/capable-cat; setcap cap_dac_override=ep /usr/local/bin/capable-cat; \
    install -m 4755 /usr/bin/whoami /usr/local/bin/setuid-whoami; \
    rm -r /etc/skel /etc/debian_version; install -d -o app /etc/skel; \
    getent hosts private.lab.test
USER app
RUN touch /etc/skel/new
ENTRYPOINT ["greet"]
