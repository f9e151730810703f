// Streams and events. Work runs as late as HIP allows, when something waits for it, so that a missing wait shows.
#include <deque>
#include <map>
#include <set>

#include "runtime.h"

namespace stand_in {

struct Stream {
    int device;
    // Orders against the default stream.
    bool blocking;
    std::deque<std::function<void()>> work{};
    size_t done = 0;

    size_t submitted() const { return done + work.size(); }

    void run_until(size_t position) {
        while (done < position) {
            auto next = std::move(work.front());
            work.pop_front();
            done++;
            next();
        }
    }

    void wait_for(Stream* other, size_t position) {
        if (other->done < position) work.push_back([=] { other->run_until(position); });
    }
};

namespace {

struct Event {
    Stream* stream = nullptr;
    size_t position = 0;
};

// Streams are never freed, since events and other streams may still point at them.
auto& streams = *new std::set<Stream*>;
// gpuspec's main queue is the first stream that it creates.
Stream* main_queue = nullptr;
// Holds the work that the fault `late` has taken out of its stream.
Stream& late_work = *new Stream{0, false};

Stream* default_stream(int device) {
    static auto& defaults = *new std::map<int, Stream*>;
    if (!defaults.count(device)) streams.insert(defaults[device] = new Stream{device, false});
    return defaults[device];
}

// The stream behind a handle, made to wait for those that it orders against; null if there is none.
Stream* prepare(Stream* handle) {
    if (handle && !streams.count(handle)) return nullptr;
    Stream* stream = handle ? handle : default_stream(current_device());
    if (stream->blocking) {
        Stream* other = default_stream(stream->device);
        stream->wait_for(other, other->submitted());
    } else if (!handle) {
        for (Stream* other : streams)
            if (other->blocking && other->device == stream->device) stream->wait_for(other, other->submitted());
    }
    return stream;
}

int create_stream(Stream** out, unsigned non_blocking) {
    streams.insert(*out = new Stream{current_device(), !non_blocking});
    if (!main_queue) main_queue = *out;
    return Success;
}

}  // namespace

int submit(Stream* handle, std::function<void()> work) {
    std::lock_guard<std::recursive_mutex> held(lock);
    Stream* stream = prepare(handle);
    if (!stream) return fail(InvalidHandle);
    if (is_late && stream != main_queue) stream = &late_work;
    stream->work.push_back(std::move(work));
    return Success;
}

int finish(Stream* handle) {
    Stream* stream = prepare(handle);
    if (!stream) return fail(InvalidHandle);
    stream->run_until(stream->submitted());
    return Success;
}

void finish_device() {
    for (Stream* stream : streams)
        if (stream->device == current_device()) stream->run_until(stream->submitted());
    late_work.run_until(late_work.submitted());
}

EXPORT int hipDeviceSynchronize() {
    ENTER;
    finish_device();
    return Success;
}

EXPORT int hipStreamCreate(Stream** out) {
    ENTER;
    return create_stream(out, 0);
}

EXPORT int hipStreamCreateWithFlags(Stream** out, unsigned flags) {
    ENTER;
    return create_stream(out, flags);
}

EXPORT int hipStreamSynchronize(Stream* stream) {
    ENTER;
    return finish(stream);
}

EXPORT int hipStreamDestroy(Stream* stream) {
    ENTER;
    if (!stream || finish(stream)) return fail(InvalidHandle);
    streams.erase(stream);
    return Success;
}

EXPORT int hipStreamWaitEvent(Stream* handle, Event* event, unsigned) {
    ENTER;
    Stream* stream = prepare(handle);
    if (!stream || !event) return fail(InvalidHandle);
    if (event->stream) stream->wait_for(event->stream, event->position);
    return Success;
}

EXPORT int hipEventCreateWithFlags(Event** out, unsigned) {
    ENTER;
    *out = new Event;
    return Success;
}

EXPORT int hipEventRecord(Event* event, Stream* handle) {
    ENTER;
    Stream* stream = prepare(handle);
    if (!stream || !event) return fail(InvalidHandle);
    *event = {stream, stream->submitted()};
    return Success;
}

EXPORT int hipEventSynchronize(Event* event) {
    ENTER;
    if (!event) return fail(InvalidHandle);
    if (event->stream) event->stream->run_until(event->position);
    return Success;
}

EXPORT int hipEventDestroy(Event* event) {
    ENTER;
    if (!event) return fail(InvalidHandle);
    delete event;
    return Success;
}

}  // namespace stand_in
