/*
 * A loopback TCP proxy that holds every reply for a fixed time, to stand in for a distant server.
 * Requests pass at once, so the delay is the added round-trip time.
 *
 *     delay LISTEN_PORT SERVER_PORT MICROSECONDS COUNTER_FILE
 *
 * The file's first eight bytes count round trips: replies that follow a request on their connection.
 *
 * The delay is constant, so one queue in arrival order is also in order of due time. Writes block:
 * this is for small messages between peers that keep reading.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { MAX_FD = 65536, READ_SIZE = 65536, MAX_EVENTS = 256, BILLION = 1000000000 };

/* Bytes on their way to a client. An empty reply closes the client and its server. */
struct reply {
  struct reply *next;
  int64_t due;
  int client;
  size_t size;
  char bytes[];
};

static struct {
  int peer;
  bool is_server;
  bool is_asked;
} sockets[MAX_FD];
static struct reply *head, *tail;
static int poller, timer;
static int64_t delay;
static int64_t *round_trips;

static int must(int result, const char *what) {
  if (result < 0) {
    perror(what);
    exit(1);
  }
  return result;
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * BILLION + time.tv_nsec;
}

static struct sockaddr_in loopback(const char *port) {
  return (struct sockaddr_in){.sin_family = AF_INET,
                              .sin_port = htons(atoi(port)),
                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void watch(int fd) {
  struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
  must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static void adopt(int fd, int peer, bool is_server) {
  if (fd >= MAX_FD) {
    fputs("too many connections\n", stderr);
    exit(1);
  }
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  sockets[fd].peer = peer;
  sockets[fd].is_server = is_server;
  watch(fd);
}

static void admit(int listener, const struct sockaddr_in *address) {
  int client = must(accept(listener, NULL, NULL), "accept");
  int server = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  must(connect(server, address, sizeof *address), "connect");
  adopt(client, server, false);
  adopt(server, client, true);
}

static void relay(int fd) {
  static char bytes[READ_SIZE];
  ssize_t got = recv(fd, bytes, sizeof bytes, 0);
  size_t size = got > 0 ? got : 0;
  int peer = sockets[fd].peer;
  if (size == 0) epoll_ctl(poller, EPOLL_CTL_DEL, fd, NULL);
  if (!sockets[fd].is_server) {
    sockets[peer].is_asked = true;
    /* Only the server's end of file closes a pair, behind the replies that name it. */
    if (size == 0 || send(peer, bytes, size, MSG_NOSIGNAL) < 0) shutdown(peer, SHUT_RDWR);
    return;
  }
  *round_trips += sockets[fd].is_asked;
  sockets[fd].is_asked = false;
  struct reply *reply = malloc(sizeof *reply + size);
  if (!reply) must(-1, "malloc");
  *reply = (struct reply){.due = now() + delay, .client = peer, .size = size};
  memcpy(reply->bytes, bytes, size);
  *(head ? &tail->next : &head) = reply;
  tail = reply;
}

static void deliver(void) {
  static int64_t armed;
  while (head && head->due <= now()) {
    struct reply *reply = head;
    head = reply->next;
    if (reply->size > 0) {
      send(reply->client, reply->bytes, reply->size, MSG_NOSIGNAL);
    } else {
      close(sockets[reply->client].peer);
      close(reply->client);
    }
    free(reply);
  }
  /* Setting the timer also clears an expiry, so it is never read. Zero disarms it. */
  int64_t due = head ? head->due : 0;
  if (due != armed) {
    struct itimerspec when = {.it_value = {due / BILLION, due % BILLION}};
    must(timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL), "timerfd_settime");
    armed = due;
  }
}

int main(int argc, char **argv) {
  if (argc != 5) {
    fputs("usage: delay LISTEN_PORT SERVER_PORT MICROSECONDS COUNTER_FILE\n", stderr);
    return 2;
  }
  struct sockaddr_in own = loopback(argv[1]), server = loopback(argv[2]);
  delay = atoll(argv[3]) * 1000;
  int counter = must(open(argv[4], O_RDWR | O_CREAT, 0644), "open");
  must(ftruncate(counter, sizeof *round_trips), "ftruncate");
  round_trips = mmap(NULL, sizeof *round_trips, PROT_WRITE, MAP_SHARED, counter, 0);
  if (round_trips == MAP_FAILED) must(-1, "mmap");
  prctl(PR_SET_TIMERSLACK, 1);
  int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  must(bind(listener, &own, sizeof own), "bind");
  must(listen(listener, SOMAXCONN), "listen");
  poller = must(epoll_create1(0), "epoll_create1");
  timer = must(timerfd_create(CLOCK_MONOTONIC, 0), "timerfd_create");
  watch(listener);
  watch(timer);
  for (;;) {
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(poller, events, MAX_EVENTS, -1);
    for (int i = 0; i < count; i++) {
      int fd = events[i].data.fd;
      if (fd == listener) {
        admit(listener, &server);
      } else if (fd != timer) {
        relay(fd);
      }
    }
    deliver();
  }
}
