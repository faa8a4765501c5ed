// Serves concurrent requests from one model, whose input is f32[n, width] and whose first output is f32.
// Each line of standard input is a request: the numbers of some rows. Answers come in the same order.
//
//     c++ -std=c++17 serve.cpp $(pkg-config --cflags --libs pliant_runtime) -pthread -o serve
//     echo 1 2 3 4 | ./serve model.pliant
#include <pliant/runtime.h>

#include <condition_variable>
#include <functional>
#include <future>
#include <iostream>
#include <iterator>
#include <memory>
#include <mutex>
#include <numeric>
#include <queue>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

using Numbers = std::vector<float>;
using Model = std::unique_ptr<pliant_model, decltype(&pliant_model_free)>;
using Context = std::unique_ptr<pliant_context, decltype(&pliant_context_free)>;

static bool is_f32(DLDataType type) { return type.code == kDLFloat && type.bits == 32; }

static Model load(const char *path) {
    pliant_error error;
    Model model(pliant_model_load(path, &error), pliant_model_free);
    if (!model) throw std::runtime_error(error.message);
    const pliant_model_info *info = pliant_model_get_info(model.get());
    if (info->input_count != 1 || info->inputs[0].rank != 2 || info->inputs[0].axes[1].size < 1 ||
        info->output_count < 1 || !is_f32(info->outputs[0].dtype))
        throw std::runtime_error("this example needs a model from f32[n, width] to f32");
    return model;
}

static Numbers run(pliant_context *context, int64_t width, Numbers &rows) {
    int64_t shape[] = {int64_t(rows.size()) / width, width};
    if (shape[0] * width != int64_t(rows.size())) throw std::runtime_error("the last row is not whole");
    DLTensor input = {rows.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
    const DLTensor *inputs[] = {&input};
    if (pliant_run(context, inputs, 1) != PLIANT_OK)
        throw std::runtime_error(pliant_context_get_error(context)->message);
    // The output is the context's until its next run, so the answer is a copy.
    const DLTensor *output = pliant_context_get_output(context, 0);
    const float *first = static_cast<const float *>(output->data);
    return {first, first + std::accumulate(output->shape, output->shape + output->ndim, int64_t(1),
                                           std::multiplies<>())};
}

// The workers share the model, and each has a context of its own.
class Server {
  public:
    Server(const pliant_model *model, int worker_count)
        : width(pliant_model_get_info(model)->inputs[0].axes[1].size) {
        for (int k = 0; k < worker_count; k++)
            if (!contexts.emplace_back(pliant_context_new(model), pliant_context_free))
                throw std::bad_alloc();
        for (Context &context : contexts) workers.emplace_back(&Server::work, this, context.get());
    }

    ~Server() {
        for (size_t k = 0; k < workers.size(); k++) add(Task());
        for (std::thread &worker : workers) worker.join();
    }

    // Any thread may call this.
    std::future<Numbers> submit(Numbers rows) {
        Task task([this, rows = std::move(rows)](pliant_context *context) mutable {
            return run(context, width, rows);
        });
        std::future<Numbers> answer = task.get_future();
        add(std::move(task));
        return answer;
    }

  private:
    using Task = std::packaged_task<Numbers(pliant_context *)>; // an empty one ends a worker

    void add(Task task) {
        std::lock_guard lock(mutex);
        tasks.push(std::move(task));
        has_tasks.notify_one();
    }

    Task take() {
        std::unique_lock lock(mutex);
        has_tasks.wait(lock, [this] { return !tasks.empty(); });
        Task task = std::move(tasks.front());
        tasks.pop();
        return task;
    }

    void work(pliant_context *context) {
        for (Task task = take(); task.valid(); task = take()) task(context);
    }

    const int64_t width;
    std::mutex mutex;
    std::condition_variable has_tasks;
    std::queue<Task> tasks;
    std::vector<Context> contexts;
    std::vector<std::thread> workers;
};

static void print(std::future<Numbers> &answer) {
    try {
        const char *separator = "";
        for (float number : answer.get()) std::cout << std::exchange(separator, " ") << number;
    } catch (const std::exception &error) {
        std::cout << "error: " << error.what();
    }
    std::cout << '\n';
}

int main(int count, char **arguments) try {
    if (count != 2) throw std::runtime_error("usage: serve MODEL.pliant");
    Model model = load(arguments[1]);
    Server server(model.get(), 4);
    std::vector<std::future<Numbers>> answers;
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        answers.push_back(
            server.submit({std::istream_iterator<float>(words), std::istream_iterator<float>()}));
    }
    for (std::future<Numbers> &answer : answers) print(answer);
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
